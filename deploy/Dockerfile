# From the repository's root: docker build -f deploy/Dockerfile -t berth:0.1.0 .
FROM debian:12-slim AS build
WORKDIR /src
COPY . .
RUN scripts/build && deploy/image-root.sh build/release /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/bin BERTH_HOME=/var/lib/berth
USER 65532:65532
EXPOSE 8420 8421
ENTRYPOINT ["berthd"]
CMD ["server", "--backend", "kubernetes"]
