FROM node:26-trixie-slim AS console
WORKDIR /console
COPY console/package.json console/package-lock.json console/.npmrc ./
RUN npm ci --omit=dev
COPY console/ ./
RUN node build.mjs built

FROM rust:1.100-trixie AS build
WORKDIR /tramline
COPY . .
COPY --from=console /console/built console/built
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/tramline/target \
    cargo install --locked --path . --root /installed

FROM debian:trixie-slim
# Tramline reads the system's certificate authorities and time zones. curl is for the health check.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 1000 -g 1000 /workspace
COPY --from=build /installed/bin/tramline /usr/local/bin/tramline
USER 1000:1000
WORKDIR /workspace
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s CMD ["curl", "--fail", "--silent", "http://127.0.0.1:8080/healthz"]
ENTRYPOINT ["tramline"]
CMD ["serve", "--listen", "0.0.0.0:8080"]
