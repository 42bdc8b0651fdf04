services:
  manyleaf:
    build: .
    environment:
      MANYLEAF_API_KEY: ${MANYLEAF_API_KEY:?set it to a secret, such as the output of openssl rand -hex 32}
    ports:
      - "127.0.0.1:${MANYLEAF_PORT:-8000}:8000"
    volumes:
      - models:/models
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Longer than the 8 seconds that the server gives open requests.
    stop_grace_period: 15s
    restart: unless-stopped

volumes:
  models:
