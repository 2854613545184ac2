package reason

var healthChecks = &Topic{
	Title: "Health checks",
	Intro: "Why a health check fails, and with it a VIP.",
}

// The reasons of the topic "Health checks".
var (
	CheckPending = healthChecks.define("CheckPending", Transient,
		"The first probe has not ended yet.",
		"Wait a moment: the first probe has not ended yet.")
	BackendRefused = healthChecks.define("BackendRefused", Fault,
		"Nothing listens on the checked port.",
		"Nothing listens on the checked port. Start the backend on the node, or correct the port in healthChecks. A check of localhost needs a listener on loopback.")
	BackendNotReady = healthChecks.define("BackendNotReady", Fault,
		"The HTTP status is not 2xx. For a Kubernetes `/readyz`, the message names what failed.",
		"The backend says that it is not ready. Read its log on the node; the route returns by itself.")
	BackendTimeout = healthChecks.define("BackendTimeout", Fault,
		"The backend does not answer. It is frozen, or a firewall drops the probe.",
		"The backend does not answer in time. See whether it hangs or the node is overloaded, or raise the check's timeout.")
	BackendSlow = healthChecks.define("BackendSlow", Fault,
		"The backend's answers come after the check's `timeout`.",
		"The backend answers, but late. Take load off the node, or raise the check's timeout.")
	BackendError = healthChecks.define("BackendError", Fault,
		"The connection broke, or the reply is not HTTP.",
		"The probe got no proper answer. Try the check's URL with curl on the node, and check http against https. Read the backend's log too.")
	CheckUnauthorized = healthChecks.define("CheckUnauthorized", Fault,
		"The HTTP status is 401 or 403.",
		"The backend wants credentials. Give the check a token, or a clientCert and clientKey, or allow anonymous access to its path.")
	CheckTLSError = healthChecks.define("CheckTLSError", Fault,
		"The TLS handshake failed.",
		"The TLS handshake fails. Check the ca, and that the backend's certificate is valid for the URL's host. Check serverName too, and whether the backend demands a clientCert.")
	WrongBackend = healthChecks.define("WrongBackend", Fault,
		"The backend's certificate lacks the check's `serverName`. This is expected where another router shard has the port.",
		"Another server answers on the checked port. If it is the right one, correct the check's serverName.")
	CredentialsMissing = healthChecks.define("CredentialsMissing", Fault,
		"A file or Secret of the check cannot be read. It is read again at each try.",
		"Supply the file or the Secret that the check names. The DaemonSet sees files under /etc/anyvip, and Secrets in its own namespace.")
	TargetNotLocal = healthChecks.define("TargetNotLocal", Fault,
		"The address in the check's URL is not this node's.",
		"A check may probe only the node itself. Use localhost in its URL.")
)
