# An Argo Workflows template that runs a Godwit job. See docs/workflows.md.
#
# Every try of a step has the same key. So a retry attaches to a job that lives or has succeeded,
# and starts afresh after one that failed or was cancelled. Stopping the step cancels the job.
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  name: godwit-job
spec:
  templates:
    - name: run
      inputs:
        parameters:
          - name: job
            description: The text of a job file
          - name: step
            description: Any text that no other use of this template in the workflow has
          - name: image
            description: An image with Python and the godwit package
      retryStrategy:
        limit: "3"
        retryPolicy: Always
        backoff: {duration: 10s, factor: 2}
      script:
        image: "{{inputs.parameters.image}}"
        command: [python, -u]
        # GODWIT_URL, GODWIT_TOKEN and, if need be, GODWIT_CA.
        envFrom:
          - secretRef: {name: godwit}
        # Parameters come as variables, so that none is ever read as code.
        env:
          - {name: JOB, value: "{{inputs.parameters.job}}"}
          - {name: KEY, value: "argo-{{workflow.uid}}-{{inputs.parameters.step}}"}
        source: |
          import os
          import signal
          import sys

          import godwit

          STOPS = {signal.SIGTERM, signal.SIGINT}

          def cancel(number, _frame):
              client.cancel(submitted.id)
              print(f"cancelled job {submitted.id}", file=sys.stderr)
              sys.exit(128 + number)

          # A stop waits until there is a job to cancel, so that no submission can overtake it.
          signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)
          client = godwit.Client()
          submitted = client.submit(os.environ["JOB"], key=os.environ["KEY"], rerun_failed=True)
          for stop in STOPS:
              signal.signal(stop, cancel)
          signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPS)
          print("attached to" if submitted.existing else "started", "job", submitted.id)

          # An array has no output of its own.
          for piece in client.logs(submitted.id, follow=True) if submitted.tasks is None else ():
              print(piece.text, end="")
          job = client.wait(submitted.id)
          sys.exit(0 if job.succeeded else f"job {job.id} {job.state}: {job.reason}")
