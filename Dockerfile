FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --profile dist

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home ocx \
    && install -d -o ocx -m 700 /home/ocx/.ocx
COPY --from=build /source/target/dist/ocx /usr/local/bin/ocx
USER ocx
EXPOSE 10100
HEALTHCHECK --interval=5s CMD ["curl", "-fsS", "http://127.0.0.1:10100/readyz"]
ENTRYPOINT ["ocx"]
CMD ["serve", "--host", "0.0.0.0"]
