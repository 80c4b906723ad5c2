# Its context is the folder bin/ that "make build" writes, so that the image holds the very file that a regulator rebuilds.
# For an upstream with https, add CA certificates at /etc/ssl/certs/ca-certificates.crt.
FROM scratch
COPY rollcall-guard /rollcall-guard
CMD ["/rollcall-guard", "--config", "vsock:3:7000"]
