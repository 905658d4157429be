# An image with godwit and godwit-kube:
#
#   docker build --file deploy/Dockerfile --tag godwit:0.1.0 .
#
# In a checkout it compiles them. In an unpacked release it takes those that are there, so any
# image with a shell will do as BUILD_IMAGE.

# The older the C library that they are built against, the more systems they run on.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG BASE_IMAGE=debian:trixie-slim

FROM $BUILD_IMAGE AS build
WORKDIR /source
COPY . .
RUN set -e; \
    if [ -f Cargo.toml ]; then \
        cargo build --locked --release --package godwit --package godwit-kube --target-dir target; \
        cd target/release; \
    fi; \
    install -D --target-directory /programs godwit godwit-kube

FROM $BASE_IMAGE
# Buckets are reached with TLS. A new volume takes its owner from the folder that it covers.
RUN set -e; \
    if [ ! -s /etc/ssl/certs/ca-certificates.crt ]; then \
        apt-get update; \
        apt-get install --yes --no-install-recommends ca-certificates; \
        rm -rf /var/lib/apt/lists/*; \
    fi; \
    echo 'godwit:x:65532:65532::/var/lib/godwit:/usr/sbin/nologin' >>/etc/passwd; \
    echo 'godwit:x:65532:' >>/etc/group; \
    install -d -o 65532 -g 65532 /etc/godwit /var/lib/godwit
COPY --from=build /programs/ /usr/local/bin/
COPY LICENSE /usr/share/doc/godwit/
USER 65532:65532
ENTRYPOINT ["godwit"]
CMD ["--help"]
