#cloud-config
# Makes an AWS spot machine a node. Its image needs NVIDIA's driver, curl and the aws command.
# Fill in the three settings below. docs/deployment.md says how the machine gets its login.

write_files:
  - path: /usr/local/sbin/godwit-join
    permissions: "0700"
    content: |
      #!/bin/bash
      set -euo pipefail

      release_url=https://files.example/godwit-0.1.0-x86_64-unknown-linux-gnu.tar.gz
      release_sha256=FILL-IN
      region=us-east-1

      scratch=$(mktemp -d)
      trap 'rm -rf "$scratch"' EXIT
      cd "$scratch"

      curl --fail --silent --show-error --location --retry 10 --output release.tar.gz "$release_url"
      echo "$release_sha256  release.tar.gz" | sha256sum --check --quiet
      tar -xzf release.tar.gz --strip-components=1
      install godwit /usr/local/bin/
      install -m 644 deploy/systemd/godwit-agent.service /etc/systemd/system/

      # Any process can read user data, so the login is not in it. It may come after the boot.
      parameter=/godwit/agents/$(cloud-init query v1.instance_id)
      until aws ssm get-parameter --region "$region" --name "$parameter" --with-decryption \
          --query Parameter.Value --output text >agent.toml; do
          if ((SECONDS > 600)); then echo "there is no login at $parameter" >&2 && exit 1; fi
          sleep 5
      done
      echo 'spot_provider = "aws"' >>agent.toml
      install -D -m 600 agent.toml /etc/godwit/agent.toml

      systemctl daemon-reload
      systemctl enable --now godwit-agent

runcmd:
  - [/usr/local/sbin/godwit-join]
