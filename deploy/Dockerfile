# From the repository's root: docker build --file deploy/Dockerfile --tag canaryloop:0.1.0 .
FROM python:3.11-slim-trixie AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/canaryloop \
    && /opt/canaryloop/bin/pip install --no-cache-dir --disable-pip-version-check --constraint requirements.txt .

FROM python:3.11-slim-trixie
RUN groupadd --gid 10001 canaryloop \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /tmp canaryloop \
    && install --directory --owner 10001 --group 10001 /var/lib/canaryloop
COPY --from=build /opt/canaryloop /opt/canaryloop
ENV PATH=/opt/canaryloop/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    CANARYLOOP_DATA_DIR=/var/lib/canaryloop
# By number, since Kubernetes cannot check runAsNonRoot against a name.
USER 10001:10001
WORKDIR /tmp
VOLUME /var/lib/canaryloop
EXPOSE 8470 8471
ENTRYPOINT ["canaryloop"]
# On this address it refuses to start without CANARYLOOP_TOKENS, or a settings file that has tokens.
CMD ["serve", "--host", "0.0.0.0"]
