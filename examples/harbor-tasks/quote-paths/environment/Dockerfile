FROM docker.io/library/bash:5
WORKDIR /app
COPY backup.sh ./
