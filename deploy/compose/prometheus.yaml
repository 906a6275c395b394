global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yaml]

scrape_configs:
  - job_name: tickcast
    authorization:
      credentials_file: /run/secrets/token
    static_configs:
      - targets: ["tickcast:9464"]
