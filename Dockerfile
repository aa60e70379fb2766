# Untested: this image has not been built. docs/reference/deploy.md says how to run it.
FROM python:3.11-slim

# PyTorch's CPU build. Leave this out to use a GPU.
RUN pip install --no-cache-dir --index-url https://download.pytorch.org/whl/cpu torch==2.13.0

WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY configs configs
COPY prompts prompts
COPY mstack mstack
RUN pip install --no-cache-dir --constraint constraints.txt ".[postgres,serve]" \
    && useradd --create-home mstack && install -d -o mstack /data

USER mstack
WORKDIR /data
VOLUME /data
ENV MSTACK_HOME=/data/home HF_HOME=/data/models
EXPOSE 8000
HEALTHCHECK --start-period=5m CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
ENTRYPOINT ["mstack"]
CMD ["serve", "--host", "0.0.0.0"]
