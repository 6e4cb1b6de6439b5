# The driver exports distopt's metrics, so the head node is the one to scrape.
# Put the cluster's token beside this file, or give its path:
#   ln -s ~/.ray/auth_token cluster/monitoring/auth_token
#   prometheus --config.file cluster/monitoring/prometheus.yml --web.listen-address 127.0.0.1:9090
global:
  scrape_interval: 10s

scrape_configs:
  - job_name: ray
    authorization:
      credentials_file: auth_token
    static_configs:
      - targets: ["127.0.0.1:8080"]  # the head's --metrics-export-port
