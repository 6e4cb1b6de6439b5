# An autoscaling cluster on AWS, for Ray's cluster launcher. Set ImageId below. Then, from the
# project's folder:
#   ray get-auth-token --generate
#   ray up cluster/aws.yaml
#   ray dashboard cluster/aws.yaml     # forwards the dashboard over SSH; it is not open otherwise
#   distopt job submit JOB.toml --out /home/ubuntu/results/NAME
# Fetch the results before `ray down`, or write them to S3.
cluster_name: distopt
max_workers: 16
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0, memory: 1}  # no trial runs on the head
    node_config:
      InstanceType: m6i.xlarge
      # Ubuntu 24.04, since Ray's default image is too old for the wheels of NumPy and pyarrow.
      # Put here what this prints, in your region:
      #   aws ssm get-parameter --query Parameter.Value --name \
      #     /aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id
      ImageId: &image ami-REPLACE-ME
      BlockDeviceMappings: &disk [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 60}}]
  cpu:
    min_workers: 1
    max_workers: 16
    resources: {}
    node_config:
      InstanceType: m6i.4xlarge
      ImageId: *image
      BlockDeviceMappings: *disk
      InstanceMarketOptions: {MarketType: spot}  # a lost node costs only what was in flight

file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token
  ~/project/pyproject.toml: pyproject.toml
  ~/project/README.md: README.md
  ~/project/distopt: distopt
  ~/project/jobs: jobs

setup_commands:
  - cloud-init status --wait || true
  - test -d ~/venv || (sudo apt-get update && sudo apt-get install -y python3-venv && python3 -m venv ~/venv)
  - cd ~/project && ~/venv/bin/pip install ".[examples]" boto3
  - grep -q venv/bin ~/.bashrc || echo 'export PATH=~/venv/bin:$PATH' >> ~/.bashrc

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port 6379 --dashboard-host 127.0.0.1 --disable-usage-stats
    --metrics-export-port 8080 --autoscaling-config ~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address $RAY_HEAD_IP:6379 --metrics-export-port 8080
