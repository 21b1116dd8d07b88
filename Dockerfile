ARG BASE=python:3.13-slim

FROM ${BASE} AS build
WORKDIR /source
COPY . .
RUN python3 -m venv /opt/mdp \
 && /opt/mdp/bin/pip install --no-cache-dir --constraint constraints.txt '.[postgres,s3]' \
 && /opt/mdp/bin/pip uninstall --yes pip \
 && find /opt/mdp -type d -name tests -prune -exec rm -r {} +

FROM ${BASE}
RUN useradd --uid 10001 --create-home mdp && install -d -o mdp -g mdp /data
COPY --from=build /opt/mdp /opt/mdp
ENV PATH=/opt/mdp/bin:$PATH MDP_HOST=0.0.0.0 MDP_DATA_DIR=/data
USER 10001
WORKDIR /data
# The kernels are compiled for the builder's processor. On another, the first start compiles anew.
RUN mdp-service warm
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m \
    CMD ["python3", "-c", "import os, urllib.request as r; r.urlopen(f\"http://127.0.0.1:{os.environ.get('MDP_PORT', 8000)}/readyz\")"]
ENTRYPOINT ["mdp-service"]
CMD ["serve"]
