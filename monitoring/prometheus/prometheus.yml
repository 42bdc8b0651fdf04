global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: manyleaf
    authorization:
      # Holds MANYLEAF_PREDICT_KEY, which cannot train, promote or delete.
      credentials_file: /run/secrets/predict_key
    static_configs:
      - targets: ["manyleaf:8000"]
