# From the root of the checkout: docker build -f deploy/Dockerfile -t turnkeeper .

FROM python:3.11-slim AS build
WORKDIR /src
COPY README.md pyproject.toml constraints.txt ./
COPY gateway gateway
COPY adapters adapters
# Optional parts, separated by commas: --build-arg EXTRAS=email,teams
ARG EXTRAS
RUN python -m venv /opt/turnkeeper \
    && /opt/turnkeeper/bin/pip install --no-cache-dir -c constraints.txt ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --home-dir /var/lib/turnkeeper turnkeeper \
    && install -d -m 700 -o 10001 -g 10001 /var/lib/turnkeeper
COPY --from=build /opt/turnkeeper /opt/turnkeeper
ENV PATH=/opt/turnkeeper/bin:$PATH \
    TURNKEEPER_CONFIG=/etc/turnkeeper/turnkeeper.toml
# A number, so that Kubernetes can check runAsNonRoot.
USER 10001
WORKDIR /var/lib/turnkeeper
VOLUME /var/lib/turnkeeper
EXPOSE 8080
# http.client, because urllib would go through a proxy named in the environment.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["python", "-c", "import http.client, sys; c = http.client.HTTPConnection('127.0.0.1', 8080); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["turnkeeper"]
CMD ["run"]
