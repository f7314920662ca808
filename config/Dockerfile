# From the repository's root: docker build -f config/Dockerfile -t localhost/drydock:0.1.0 .
FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends python3
WORKDIR /src
COPY . .
RUN cargo build --locked --release --bin drydock && python3 config/image.py target/release/drydock --root /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENTRYPOINT ["/usr/bin/drydock"]
CMD ["run"]
