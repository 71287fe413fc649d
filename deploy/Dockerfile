# From the repository's root: docker build --file deploy/Dockerfile --tag lockstep:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked --package lockstep && strip -o /lockstep target/release/lockstep

# glibc, libgcc and the public authorities, and no shell. OpenSSL, librdkafka and the time zones are in the binary.
FROM gcr.io/distroless/cc-debian12:nonroot
LABEL org.opencontainers.image.title=lockstep org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /lockstep /usr/local/bin/lockstep
COPY LICENSE /usr/share/doc/lockstep/LICENSE
ENV LOCKSTEP__HTTP__LISTEN=0.0.0.0:9464
EXPOSE 9464
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/lockstep"]
CMD ["run"]
