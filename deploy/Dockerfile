# From the root of the repository: docker build --file deploy/Dockerfile --tag nodeglass .
FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/nodeglass \
    && /opt/nodeglass/bin/pip install --no-cache-dir '/source[ldap,postgresql]'

FROM python:3.13-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --home-dir /var/lib/nodeglass nodeglass \
    && install --directory --owner nodeglass --mode 700 /var/lib/nodeglass
COPY --from=build /opt/nodeglass /opt/nodeglass
ENV PATH=/opt/nodeglass/bin:$PATH NODEGLASS_HOME=/var/lib/nodeglass
USER nodeglass
VOLUME /var/lib/nodeglass
HEALTHCHECK --start-period=60s CMD ["python", "-c", \
    "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz', timeout=20)"]
ENTRYPOINT ["nodeglass"]
CMD ["up", "--web-processes", "2"]
