# `go run ./scripts/image` makes the same image without a container engine.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath -buildvcs=false \
	-ldflags="-s -w -X getkloak.io/kloak/cli.Version=$VERSION" -o /out/ ./cli/kloakctl ./cli/kloakd

FROM scratch
ARG VERSION=dev
LABEL org.opencontainers.image.title=kloak org.opencontainers.image.version=$VERSION
COPY --from=build /out/ /
ENV PATH=/
USER 65532:65532
ENTRYPOINT ["/kloakd"]
