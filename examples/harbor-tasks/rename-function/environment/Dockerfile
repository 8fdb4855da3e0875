FROM docker.io/library/bash:5
WORKDIR /app
COPY prices.sh receipt.sh ./
