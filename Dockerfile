# The programs are static. `make image` builds them into bin/ first.
FROM scratch
COPY bin/anyvip-agent bin/anyvip-manager bin/anyvip /
USER 65532:65532
