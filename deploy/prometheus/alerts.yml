# Alerts for Godwit. Each cluster is one scrape job, with its coordinators and its agents.
# Test a change with: promtool test rules alerts.test.yml
groups:
  - name: godwit-group
    rules:
      - alert: GodwitNoLeader
        expr: |
          max by (job) (last_over_time(godwit_leader[1d])) >= 0
          unless max by (job) (godwit_leader) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No coordinator leads, so no job is accepted, started or moved."
          description: >-
            Running jobs carry on. Ask each coordinator's /readyz why it is not ready. NATS and a
            majority of the coordinators must be up.

      - alert: GodwitCoordinatorUnreachable
        expr: max by (job, member) (godwit_raft_member_reachable) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The leader cannot reach coordinator {{ $labels.member }}."
          description: >-
            One more failure may cost the majority. Start it again, or mend its link to NATS.

      - alert: GodwitCoordinatorBehind
        expr: |
          max by (job, member) (godwit_raft_member_lag_entries) > 1000
          and max by (job, member) (godwit_raft_member_reachable) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Coordinator {{ $labels.member }} does not keep up with the log."
          description: >-
            Check its disk and its link. Until it catches up, every commit waits for the others.

      - alert: GodwitLeaderFlapping
        expr: sum by (job) (increase(godwit_leader_spells_total[15m])) > 4
        labels: {severity: warning}
        annotations:
          summary: "The leader keeps changing."
          description: >-
            Look for a slow disk, a starved CPU or a lossy link. Between regions, set network =
            "wan".

      - alert: GodwitSlowCommits
        expr: |
          histogram_quantile(0.9, sum by (job, le) (rate(godwit_commit_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "More than one commit in ten takes over a second."
          description: >-
            A commit waits for a majority's disks. Keep each data_dir on a local disk that nothing
            else loads.

      - alert: GodwitBusDown
        expr: |
          min by (job, instance) (godwit_bus_connected) == 0
          or (godwit_ready == 0 unless on (job, instance) godwit_bus_connected)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no connection to NATS."
          description: >-
            Its log names the cause: the servers, the route to them, the certificate or a revoked
            login.

      - alert: GodwitPolicyFailing
        expr: sum by (job) (increase(godwit_policy_failures_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Re-optimising fails, so no job is resized, preempted or moved for gain."
          description: >-
            This is a bug. Switch with `godwit policy set`, and report the leader's log.

      - alert: GodwitFeedHeldUp
        expr: |
          max by (job) (godwit_stream_troubles) > 0
          or max by (job) (godwit_feed_lag_events) > 10000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Events are not reaching their feeds, or the inbox is not being read."
          description: >-
            Scheduling goes on, and the feeds catch up afterwards. `godwit doctor` names the
            trouble. Check that JetStream is on and has disk.

      - alert: GodwitInboxHasDeadLetters
        expr: sum by (job) (increase(godwit_inbox_messages_total{result="malformed"}[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: "A publisher is sending CloudEvents that cannot be read."
          description: >-
            Each is kept as a dead letter, with its subject and the reason. Mend the publisher.

  - name: godwit-jobs
    rules:
      - alert: GodwitJobStalled
        expr: |
          max by (job, tenant) (godwit_jobs_stalled) > 0
          or sum by (job, tenant) (increase(godwit_stalls_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A job of {{ $labels.tenant }} has stopped making progress."
          description: >-
            Find it with `godwit top`, and look inside with `godwit exec`. With a stall_timeout,
            Godwit stops such a job itself, and `godwit status` names the rank.

      - alert: GodwitIdleGpu
        expr: godwit_agent_gpu_allocated_ratio == 1 and godwit_agent_gpu_busy_ratio < 0.02
        for: 1h
        labels: {severity: info}
        annotations:
          summary: >-
            GPU {{ $labels.gpu }} of {{ $labels.instance }} is allocated, and has been idle for an
            hour.
          description: "`godwit top` names the job and says what it could give up."

      - alert: GodwitQueueStuck
        expr: max by (job) (godwit_queue_head_wait_seconds) > 6 * 3600
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "A job has been first in line for over six hours."
          description: >-
            `godwit why JOB` says what it waits for. godwit_unmet_gpus says which nodes would
            help.

      - alert: GodwitCheckpointsFailing
        expr: |
          sum by (job) (increase(godwit_checkpoints_total{result="damaged"}[30m])) > 0
          or sum by (job) (increase(godwit_checkpoints_total{result="abandoned"}[30m])) > 3
        labels: {severity: warning}
        annotations:
          summary: "Checkpoints are being abandoned, or found damaged."
          description: >-
            `godwit events` gives each reason. Check the store, and that jobs write their marker
            last.

      - alert: GodwitWorkIsBeingLost
        expr: |
          sum by (job) (increase(godwit_lost_gpu_seconds_total{outcome!="failed"}[6h]))
          > 0.1 * 6 * 3600 * sum by (job) (avg_over_time(
            (max without (instance) (godwit_gpus{state="allocated"}))[6h:5m]
          ) > 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Interruptions threw away over a tenth of the last six hours' GPU-time."
          description: >-
            Jobs are interrupted long after their last checkpoint. `godwit status` has each job's
            receipt, and `godwit drill` tests that a job can save.

  - name: godwit-nodes
    rules:
      - alert: GodwitManyNodesLost
        expr: |
          sum by (job) (increase(godwit_node_events_total{event="lost"}[10m]))
          > 2 + 0.1 * sum by (job) (max without (instance) (godwit_nodes{state="ready"}))
        labels: {severity: warning}
        annotations:
          summary: "Many nodes have gone silent within ten minutes."
          description: >-
            Their jobs are placed elsewhere. If `godwit nodes` shows one rack or region, look at
            its network first.

      - alert: GodwitGpusQuarantined
        expr: sum by (job) (max without (instance) (godwit_gpus{state="quarantined"})) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "GPUs are quarantined, and take no work."
          description: >-
            `godwit nodes` says which, and why. Reset or replace each, then `godwit gpu release`
            it.

      - alert: GodwitStoreFailing
        expr: sum by (job, instance) (increase(godwit_agent_store_errors_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use the store, so its jobs cannot start or save."
          description: "Its log has the error. Run `godwit doctor` on the node."

      - alert: GodwitSpansDropped
        expr: sum by (job, instance) (increase(godwit_spans_total{result="dropped"}[5m])) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} is dropping spans."
          description: >-
            Jobs are not affected. Mend the collector, raise OTEL_BSP_MAX_QUEUE_SIZE, or sample
            fewer traces.
