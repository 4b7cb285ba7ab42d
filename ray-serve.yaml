# serve run ray-serve.yaml       on this machine
# serve deploy ray-serve.yaml    on a running cluster; docs/scaling.md has the rest
proxy_location: EveryNode
http_options:
  host: 127.0.0.1  # set TRINE_API_KEY below before you open it up
  port: 8000

logging_config:
  enable_access_log: false  # Trine keeps its own, which holds no path that a user wrote

applications:
  - name: trine
    import_path: trine.cluster:deployment
    runtime_env:
      env_vars:
        TRINE_OFFLINE: "true"  # run `trine pull` once, so that replicas do not each download
        # TRINE_MODELS: /mnt/models
    deployments:
      - name: trine
        ray_actor_options:
          num_cpus: 1
          num_gpus: 0  # 0.25 puts four replicas on each GPU
        max_ongoing_requests: 64  # Ray's default of 5 would keep batches small
        max_queued_requests: 512  # for each proxy; more get 503
        graceful_shutdown_timeout_s: 120
        autoscaling_config:
          min_replicas: 2
          max_replicas: 16
          target_ongoing_requests: 24
          upscale_delay_s: 10
          downscale_delay_s: 300
