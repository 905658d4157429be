# In each test the alert is first quiet through what is ordinary, and then fires.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: "GodwitNoLeader: every coordinator stops, after a failover that is quick"
    interval: 1m
    input_series:
      - series: 'godwit_leader{job="godwit", instance="a"}'
        values: 1 1 0 stale
      - series: 'godwit_leader{job="godwit", instance="b"}'
        values: 0 0 0 1x5 stale
    alert_rule_test:
      - {eval_time: 8m, alertname: GodwitNoLeader}
      - eval_time: 12m
        alertname: GodwitNoLeader
        exp_alerts:
          - exp_labels: {job: godwit, severity: critical}
            exp_annotations:
              summary: "No coordinator leads, so no job is accepted, started or moved."
              description: >-
                Running jobs carry on. Ask each coordinator's /readyz why it is not ready. NATS
                and a majority of the coordinators must be up.

  - name: "GodwitCoordinatorUnreachable: one restarts, and later stays down"
    interval: 1m
    input_series:
      - series: 'godwit_raft_member_reachable{job="godwit", instance="a", member="b"}'
        values: 1 0 0 1x3 0x10
    alert_rule_test:
      - {eval_time: 6m, alertname: GodwitCoordinatorUnreachable}
      - eval_time: 13m
        alertname: GodwitCoordinatorUnreachable
        exp_alerts:
          - exp_labels: {job: godwit, member: b, severity: warning}
            exp_annotations:
              summary: "The leader cannot reach coordinator b."
              description: >-
                One more failure may cost the majority. Start it again, or mend its link to NATS.

  - name: "GodwitCoordinatorBehind: one that is down is not also behind"
    interval: 1m
    input_series:
      - series: 'godwit_raft_member_lag_entries{job="godwit", instance="a", member="b"}'
        values: 5000x40
      - series: 'godwit_raft_member_reachable{job="godwit", instance="a", member="b"}'
        values: 0x15 1x25
    alert_rule_test:
      - {eval_time: 15m, alertname: GodwitCoordinatorBehind}
      - eval_time: 30m
        alertname: GodwitCoordinatorBehind
        exp_alerts:
          - exp_labels: {job: godwit, member: b, severity: warning}
            exp_annotations:
              summary: "Coordinator b does not keep up with the log."
              description: >-
                Check its disk and its link. Until it catches up, every commit waits for the
                others.

  - name: "GodwitLeaderFlapping: changes on two coordinators add up"
    interval: 1m
    input_series:
      - series: 'godwit_leader_spells_total{job="godwit", instance="a"}'
        values: 0x5 1x15 2 3 4 4
      - series: 'godwit_leader_spells_total{job="godwit", instance="b"}'
        values: 0x21 1 2 3
    alert_rule_test:
      - {eval_time: 20m, alertname: GodwitLeaderFlapping}
      - eval_time: 25m
        alertname: GodwitLeaderFlapping
        exp_alerts:
          - exp_labels: {job: godwit, severity: warning}
            exp_annotations:
              summary: "The leader keeps changing."
              description: >-
                Look for a slow disk, a starved CPU or a lossy link. Between regions, set network
                = "wan".

  - name: "GodwitSlowCommits: commits become slow"
    interval: 1m
    input_series:
      - series: 'godwit_commit_duration_seconds_bucket{job="godwit", instance="a", le="1"}'
        values: 0+10x15 150x20
      - series: 'godwit_commit_duration_seconds_bucket{job="godwit", instance="a", le="2.5"}'
        values: 0+10x36
      - series: 'godwit_commit_duration_seconds_bucket{job="godwit", instance="a", le="+Inf"}'
        values: 0+10x36
    alert_rule_test:
      - {eval_time: 15m, alertname: GodwitSlowCommits}
      - eval_time: 30m
        alertname: GodwitSlowCommits
        exp_alerts:
          - exp_labels: {job: godwit, severity: warning}
            exp_annotations:
              summary: "More than one commit in ten takes over a second."
              description: >-
                A commit waits for a majority's disks. Keep each data_dir on a local disk that
                nothing else loads.

  - name: "GodwitBusDown: one of two connections is lost"
    interval: 1m
    input_series:
      - series: 'godwit_bus_connected{job="godwit", instance="a", connection="api"}'
        values: 1x10
      - series: 'godwit_bus_connected{job="godwit", instance="a", connection="raft"}'
        values: 1 0 1x3 0x5
    alert_rule_test:
      - {eval_time: 5m, alertname: GodwitBusDown}
      - eval_time: 9m
        alertname: GodwitBusDown
        exp_alerts:
          - exp_labels: {job: godwit, instance: a, severity: warning}
            exp_annotations:
              summary: "a has no connection to NATS."
              description: >-
                Its log names the cause: the servers, the route to them, the certificate or a
                revoked login.

  - name: "GodwitBusDown: a daemon has never connected"
    interval: 1m
    input_series:
      - series: 'godwit_ready{job="godwit", instance="a"}'
        values: 0x10
    alert_rule_test:
      - {eval_time: 1m, alertname: GodwitBusDown}
      - eval_time: 3m
        alertname: GodwitBusDown
        exp_alerts:
          - exp_labels: {job: godwit, instance: a, severity: warning}
            exp_annotations:
              summary: "a has no connection to NATS."
              description: >-
                Its log names the cause: the servers, the route to them, the certificate or a
                revoked login.

  - name: "GodwitPolicyFailing: a run panics"
    interval: 1m
    input_series:
      - series: 'godwit_policy_failures_total{job="godwit", instance="a"}'
        values: 0x5 1x5
    alert_rule_test:
      - {eval_time: 5m, alertname: GodwitPolicyFailing}
      - eval_time: 7m
        alertname: GodwitPolicyFailing
        exp_alerts:
          - exp_labels: {job: godwit, severity: warning}
            exp_annotations:
              summary: "Re-optimising fails, so no job is resized, preempted or moved for gain."
              description: >-
                This is a bug. Switch with `godwit policy set`, and report the leader's log.

  - name: "GodwitFeedHeldUp: JetStream fails briefly, and then for good"
    interval: 1m
    input_series:
      - series: 'godwit_stream_troubles{job="godwit", instance="a"}'
        values: 0 1 1 0x5 2x10
    alert_rule_test:
      - {eval_time: 7m, alertname: GodwitFeedHeldUp}
      - eval_time: 17m
        alertname: GodwitFeedHeldUp
        exp_alerts:
          - exp_labels: {job: godwit, severity: warning}
            exp_annotations:
              summary: "Events are not reaching their feeds, or the inbox is not being read."
              description: >-
                Scheduling goes on, and the feeds catch up afterwards. `godwit doctor` names the
                trouble. Check that JetStream is on and has disk.

  - name: "GodwitInboxHasDeadLetters: one is malformed"
    interval: 1m
    input_series:
      - series: 'godwit_inbox_messages_total{job="godwit", instance="a", result="decided"}'
        values: 0+9x10
      - series: 'godwit_inbox_messages_total{job="godwit", instance="a", result="malformed"}'
        values: 0x5 1x5
    alert_rule_test:
      - {eval_time: 5m, alertname: GodwitInboxHasDeadLetters}
      - eval_time: 7m
        alertname: GodwitInboxHasDeadLetters
        exp_alerts:
          - exp_labels: {job: godwit, severity: info}
            exp_annotations:
              summary: "A publisher is sending CloudEvents that cannot be read."
              description: >-
                Each is kept as a dead letter, with its subject and the reason. Mend the
                publisher.

  - name: "GodwitJobStalled: its step has stopped rising"
    interval: 1m
    input_series:
      - series: 'godwit_jobs_stalled{job="godwit", instance="a", tenant="vision"}'
        values: 0x5 1x5
    alert_rule_test:
      - {eval_time: 5m, alertname: GodwitJobStalled}
      - eval_time: 7m
        alertname: GodwitJobStalled
        exp_alerts:
          - exp_labels: {job: godwit, tenant: vision, severity: warning}
            exp_annotations:
              summary: "A job of vision has stopped making progress."
              description: >-
                Find it with `godwit top`, and look inside with `godwit exec`. With a
                stall_timeout, Godwit stops such a job itself, and `godwit status` names the rank.

  - name: "GodwitJobStalled: its stall_timeout stopped it"
    interval: 1m
    input_series:
      - series: 'godwit_stalls_total{job="godwit", instance="a", tenant="vision"}'
        values: 0x5 1x5
    alert_rule_test:
      - {eval_time: 5m, alertname: GodwitJobStalled}
      - eval_time: 7m
        alertname: GodwitJobStalled
        exp_alerts:
          - exp_labels: {job: godwit, tenant: vision, severity: warning}
            exp_annotations:
              summary: "A job of vision has stopped making progress."
              description: >-
                Find it with `godwit top`, and look inside with `godwit exec`. With a
                stall_timeout, Godwit stops such a job itself, and `godwit status` names the rank.

  - name: "GodwitIdleGpu: a free GPU is not idle, and a held one is"
    interval: 1m
    input_series:
      - series: 'godwit_agent_gpu_allocated_ratio{job="godwit", instance="a", gpu="3"}'
        values: 0x70 1x70
      - series: 'godwit_agent_gpu_busy_ratio{job="godwit", instance="a", gpu="3"}'
        values: 0x141
    alert_rule_test:
      - {eval_time: 70m, alertname: GodwitIdleGpu}
      - eval_time: 135m
        alertname: GodwitIdleGpu
        exp_alerts:
          - exp_labels: {job: godwit, instance: a, gpu: "3", severity: info}
            exp_annotations:
              summary: "GPU 3 of a is allocated, and has been idle for an hour."
              description: "`godwit top` names the job and says what it could give up."

  - name: "GodwitQueueStuck: the wait passes six hours"
    interval: 1m
    input_series:
      - series: 'godwit_queue_head_wait_seconds{job="godwit", instance="a"}'
        values: 21000+60x20
    alert_rule_test:
      - {eval_time: 10m, alertname: GodwitQueueStuck}
      - eval_time: 18m
        alertname: GodwitQueueStuck
        exp_alerts:
          - exp_labels: {job: godwit, severity: info}
            exp_annotations:
              summary: "A job has been first in line for over six hours."
              description: >-
                `godwit why JOB` says what it waits for. godwit_unmet_gpus says which nodes would
                help.

  - name: "GodwitCheckpointsFailing: one is abandoned, and later one is damaged"
    interval: 1m
    input_series:
      - series: 'godwit_checkpoints_total{job="godwit", instance="a", result="abandoned"}'
        values: 0 0 1x20
      - series: 'godwit_checkpoints_total{job="godwit", instance="a", result="damaged"}'
        values: 0x10 1x10
    alert_rule_test:
      - {eval_time: 10m, alertname: GodwitCheckpointsFailing}
      - eval_time: 12m
        alertname: GodwitCheckpointsFailing
        exp_alerts:
          - exp_labels: {job: godwit, severity: warning}
            exp_annotations:
              summary: "Checkpoints are being abandoned, or found damaged."
              description: >-
                `godwit events` gives each reason. Check the store, and that jobs write their
                marker last.

  - name: "GodwitWorkIsBeingLost: a little is lost, and then much"
    interval: 1m
    input_series:
      - series: 'godwit_lost_gpu_seconds_total{job="godwit", instance="a", outcome="node_lost"}'
        values: 0x360 1000x60 50000x60
      - series: 'godwit_gpus{job="godwit", instance="a", state="allocated"}'
        values: 8x482
    alert_rule_test:
      - {eval_time: 420m, alertname: GodwitWorkIsBeingLost}
      - eval_time: 440m
        alertname: GodwitWorkIsBeingLost
        exp_alerts:
          - exp_labels: {job: godwit, severity: warning}
            exp_annotations:
              summary: "Interruptions threw away over a tenth of the last six hours' GPU-time."
              description: >-
                Jobs are interrupted long after their last checkpoint. `godwit status` has each
                job's receipt, and `godwit drill` tests that a job can save.

  - name: "GodwitManyNodesLost: one of a hundred, and then thirty"
    interval: 1m
    input_series:
      - series: 'godwit_node_events_total{job="godwit", instance="a", event="lost"}'
        values: 0x5 1x10 31x5
      - series: 'godwit_nodes{job="godwit", instance="a", state="ready"}'
        values: 100x5 99x10 69x5
    alert_rule_test:
      - {eval_time: 10m, alertname: GodwitManyNodesLost}
      - eval_time: 19m
        alertname: GodwitManyNodesLost
        exp_alerts:
          - exp_labels: {job: godwit, severity: warning}
            exp_annotations:
              summary: "Many nodes have gone silent within ten minutes."
              description: >-
                Their jobs are placed elsewhere. If `godwit nodes` shows one rack or region, look
                at its network first.

  - name: "GodwitGpusQuarantined: a card stays quarantined"
    interval: 1m
    input_series:
      - series: 'godwit_gpus{job="godwit", instance="a", state="quarantined"}'
        values: 0x20 1x20
    alert_rule_test:
      - {eval_time: 20m, alertname: GodwitGpusQuarantined}
      - eval_time: 40m
        alertname: GodwitGpusQuarantined
        exp_alerts:
          - exp_labels: {job: godwit, severity: warning}
            exp_annotations:
              summary: "GPUs are quarantined, and take no work."
              description: >-
                `godwit nodes` says which, and why. Reset or replace each, then `godwit gpu
                release` it.

  - name: "GodwitStoreFailing: one error passes, and later they go on"
    interval: 1m
    input_series:
      - series: 'godwit_agent_store_errors_total{job="godwit", instance="a"}'
        values: 0 1x20 2+5x20
    alert_rule_test:
      - {eval_time: 15m, alertname: GodwitStoreFailing}
      - eval_time: 35m
        alertname: GodwitStoreFailing
        exp_alerts:
          - exp_labels: {job: godwit, instance: a, severity: warning}
            exp_annotations:
              summary: "a cannot use the store, so its jobs cannot start or save."
              description: "Its log has the error. Run `godwit doctor` on the node."

  - name: "GodwitSpansDropped: the collector goes"
    interval: 1m
    input_series:
      - series: 'godwit_spans_total{job="godwit", instance="a", result="dropped"}'
        values: 0x20 5+5x20
    alert_rule_test:
      - {eval_time: 20m, alertname: GodwitSpansDropped}
      - eval_time: 40m
        alertname: GodwitSpansDropped
        exp_alerts:
          - exp_labels: {job: godwit, instance: a, severity: info}
            exp_annotations:
              summary: "a is dropping spans."
              description: >-
                Jobs are not affected. Mend the collector, raise OTEL_BSP_MAX_QUEUE_SIZE, or
                sample fewer traces.
