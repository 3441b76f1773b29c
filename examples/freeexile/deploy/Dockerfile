FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package freeexile-server

FROM debian:bookworm-slim
# The certificates are for NATS over TLS.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 freeexile \
    && install -d -m 700 -o freeexile /var/lib/freeexile /var/lib/freeexile/mods
COPY --from=build /source/target/release/freeexile-server /usr/local/bin/
USER freeexile
WORKDIR /var/lib/freeexile
VOLUME /var/lib/freeexile
ENTRYPOINT ["freeexile-server", "--config", "/etc/freeexile/server.toml"]
