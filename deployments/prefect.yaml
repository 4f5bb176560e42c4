# For a lab that runs its own Prefect server with work pools. See README.md beside this file.
name: evenmatch
pull: []  # the worker runs the installed package

deployments:
  - name: nightly
    entrypoint: evenmatch_flows.watching.tick
    parameters:
      study: nightly
    schedules:
      - cron: "0 2 * * *"
    work_pool:
      name: evenmatch
      job_variables:
        env:
          # These are read as Prefect is imported, which here comes before evenmatch is.
          DO_NOT_TRACK: "1"
          PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
          PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"
