global:
  scrape_interval: 5s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: godwit
    static_configs:
      - targets: [coordinator-a:9470, coordinator-b:9470, coordinator-c:9470, agent-1:9471, agent-2:9471]
