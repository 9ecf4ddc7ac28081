# From the root of the repository: docker build -f deploy/Dockerfile -t tepui .
FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends cmake
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin tepui && cp target/release/tepui /usr/local/bin/tepui

FROM debian:bookworm-slim
# curl is for health checks, and git for --repo.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 65532 -g 65532 /data
COPY --from=build /usr/local/bin/tepui /usr/local/bin/tepui
USER 65532:65532
WORKDIR /data
EXPOSE 4040
ENTRYPOINT ["/usr/local/bin/tepui"]
# This refuses to start until it is given a token, such as -e TEPUI_ADMIN_TOKEN.
CMD ["serve", "--store=/data", "--listen=0.0.0.0:4040", "--log-format=json"]
