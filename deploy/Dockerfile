# From the root of a checkout:
#   docker build -f deploy/Dockerfile --target rollcall -t rollcall .
#   docker build -f deploy/Dockerfile --target guard -t rollcall-guard .

# The guard's bytes depend on the exact version of Go.
FROM --platform=$BUILDPLATFORM golang:1.26.8-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN make build GOOS=linux GOARCH="$TARGETARCH" && mkdir -p /empty && mkdir -m 1777 /empty/tmp

# The Compose stack's first step. A new volume takes its owner from the folder that it covers here.
FROM busybox:1.37.0 AS setup
COPY --from=build /src/bin/ /usr/local/bin/
COPY --chmod=755 deploy/compose/ /setup/
WORKDIR /stack
RUN mkdir -m 700 log witness-1 witness-2 witness-3 provider guard monitor && chown 65532:65532 ./*
USER 65532:65532
ENTRYPOINT ["sh", "/setup/first-start.sh"]

FROM scratch AS base
COPY --from=build /empty/ /
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
USER 65532:65532

FROM base AS guard
COPY --from=build /src/bin/rollcall-guard /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/rollcall-guard"]

FROM base AS rollcall
COPY --from=build /src/bin/rollcall /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/rollcall"]
