package reason

var cabling = &Topic{
	Title: "Host cabling",
	Intro: "What a Metal3 host's peering lacks, as `anyvip status hosts` shows it.",
}

// The reasons of the topic "Host cabling".
var (
	NoPeerForSwitches = cabling.define("NoPeerForSwitches", Fault,
		"No BGPPeer applies on the host's Node. For a host with no agent yet: every BGPPeer's `nodeSelector` rules out its switches. A peer that does not select by switch counts as covering it, because inspection finds no subnets.",
		"Add a BGPPeer for the host's switches, or correct the host's switch labels.")
	FewerSessions = cabling.define("FewerSessionsThanUplinks", Fault,
		"Fewer sessions are established than the host has uplinks.",
		"Run anyvip status, which says why each session is down. For a bond, set the annotation anyvip.dev/uplinks on the host.")
)

var images = &Topic{
	Title: "OS images",
	Intro: "The states of an OSImage. It can also be [`InvalidObject`](#problems-of-a-node).",
}

// The reasons of the topic "OS images".
var (
	Stored      = images.define("Stored", Normal, "The image is verified, and served at `status.url`. This is also the reason of a HostSet that can provision.", "")
	Downloading = images.define("Downloading", Transient,
		"The store is fetching the image. After a restart or a broken connection it resumes.",
		"Wait for the download to end.")
	DownloadFailed = images.define("DownloadFailed", Fault,
		"The image could not be fetched. It is tried again, at least every 5 minutes.",
		"Check the url, the pullSecret and the caBundle, and that the store can reach the source.")
	ChecksumMismatch = images.define("ChecksumMismatch", Fault,
		"The file does not have the checksum. It is dropped, and tried again after an hour or an edit.",
		"Correct the checksum, or the file at the source.")
	WrongFormat = images.define("WrongFormat", Fault,
		"The file is compressed, or is not what `format` says.",
		"Correct the format, or publish the image unpacked.")
	DiskFull = images.define("DiskFull", Fault,
		"The store's volume has no room for the image. It is tried again within 5 minutes of there being room.",
		"Enlarge the volume anyvip-images, or delete OSImages that are no longer needed.")
)

var hostSets = &Topic{
	Title: "Host sets",
	Intro: "The reasons of a HostSet's conditions and Events.",
}

// The reasons of the topic "Host sets".
var (
	Provisioned  = hostSets.define("Provisioned", Normal, "The set has all its hosts, and the image is written to each.", "")
	Provisioning = hostSets.define("Provisioning", Transient,
		"Metal3 is still writing the image to some hosts.",
		"Wait. The set's status.hosts shows each host's phase.")
	Releasing = hostSets.define("Releasing", Transient,
		"The set is giving up hosts, which Metal3 wipes.",
		"Wait until Metal3 has made the hosts available again.")
	ImageNotReady = hostSets.define("ImageNotReady", Fault,
		"The set's OSImage does not exist, or the store does not have it yet.",
		"Create the OSImage in the set's namespace, or see its state with kubectl get osimages.")
	NotEnoughHosts = hostSets.define("NotEnoughHosts", Fault,
		"Too few hosts [will do](baremetal.md#which-hosts). The message counts why the others will not.",
		"Add hosts to the pool, ask less of them, or lower replicas.")
	HostFailed = hostSets.define("HostFailed", Fault,
		"An Event: a host failed to provision, with Metal3's error.",
		"Correct the cause, and then remove the annotation anyvip.dev/failed from the host so that sets may take it again.")
	ReplacementLimit = hostSets.define("ReplacementLimit", Fault,
		"`maxReplacements` hosts have failed, so further failures stay in the set.",
		"Correct the cause, and then remove the annotation anyvip.dev/failed from the hosts that were set aside.")
	RequestFailed = hostSets.define("RequestFailed", Fault,
		"The API refused or failed a change to a host or its Secret. It is tried again.",
		"Read the error in the message, and check that the set's namespace has the RoleBinding anyvip-baremetal.")
)
