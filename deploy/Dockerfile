# From the root of a clone: docker build -f deploy/Dockerfile -t millrace .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o bin/millrace ./cmd/millrace && mkdir bin/data

# It has certificate authorities and time zones, and no shell.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /src/bin/millrace /usr/local/bin/millrace
# A new volume takes its owner from here, so that standalone can write to it.
COPY --from=build --chown=65532:65532 /src/bin/data /data
USER 65532:65532
EXPOSE 7700
ENTRYPOINT ["/usr/local/bin/millrace"]
CMD ["--help"]
