# promtool test rules deploy/prometheus/leakd.rules.test.yml
rule_files: [leakd.rules.yml]
evaluation_interval: 1m

tests:
  - name: a job grows, is found to leak, nears its limit and is killed
    interval: 1m
    input_series:
      - series: leakd_job_info{instance="a", job_id="slurm:7", name="train.py", user="ml"}
        values: 1x90 stale
      - series: leakd_job_verdict{instance="a", job_id="slurm:7", memory="host", verdict="growing"}
        values: 1x69 stale
      - series: leakd_job_verdict{instance="a", job_id="slurm:7", memory="host", verdict="leak"}
        values: _x70 1x20 stale
      - series: leakd_job_time_left_seconds{instance="a", job_id="slurm:7", memory="host"}
        values: 5400-60x90 stale
      - series: leakd_oom_kills_total{instance="a", cause="leak"}
        values: 0x90 1x30
      # The same id on another machine is another job.
      - series: leakd_job_info{instance="b", job_id="slurm:7", name="serve.py", user="web"}
        values: 1x120
      - series: leakd_job_verdict{instance="b", job_id="slurm:7", memory="host", verdict="steady"}
        values: 1x120
    alert_rule_test:
      - { eval_time: 59m, alertname: LeakdJobGrows }
      - eval_time: 61m
        alertname: LeakdJobGrows
        exp_alerts:
          - exp_labels:
              { severity: info, instance: a, job_id: "slurm:7", name: train.py, user: ml, memory: host, verdict: growing }
            exp_annotations:
              summary: The host memory of train.py has grown for an hour, and leakd has no line
              description: &look On a, see `leakctl report` for job slurm:7.
      - { eval_time: 73m, alertname: LeakdJobLeaks }
      - eval_time: 76m
        alertname: LeakdJobLeaks
        exp_alerts:
          - exp_labels:
              { severity: warning, instance: a, job_id: "slurm:7", name: train.py, user: ml, memory: host, verdict: leak }
            exp_annotations:
              summary: train.py leaks host memory, and leakd has the line
              description: *look
      - { eval_time: 59m, alertname: LeakdJobNearLimit }
      - eval_time: 80m
        alertname: LeakdJobNearLimit
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, job_id: "slurm:7", name: train.py, user: ml, memory: host }
            exp_annotations:
              summary: train.py runs out of host memory in 10m 0s
              description: *look
      - { eval_time: 90m, alertname: LeakdOomKill }
      - { eval_time: 92m, alertname: LeakdJobNearLimit }
      - { eval_time: 92m, alertname: LeakdJobLeaks }
      - eval_time: 92m
        alertname: LeakdOomKill
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, cause: leak }
            exp_annotations:
              summary: "A process was killed for lack of memory (cause: leak)"
              description: On a, see `leakctl history`.
      - { eval_time: 110m, alertname: LeakdOomKill }

  - name: each of the daemon's troubles alerts once it has lasted
    interval: 1m
    input_series:
      - { series: 'up{job="leakd", instance="a"}', values: 1x9 0x20 }
      - { series: 'up{job="other", instance="b"}', values: 0x30 }
      - { series: 'leakd_can_probe{instance="c"}', values: 1x9 0x20 }
      - { series: 'leakd_history_saving{instance="c"}', values: 1x9 0x20 }
      - { series: 'leakd_lost_events_total{instance="c"}', values: 0x19 40x10 }
    alert_rule_test:
      - { eval_time: 12m, alertname: LeakdDown }
      - { eval_time: 12m, alertname: LeakdCannotProbe }
      - { eval_time: 12m, alertname: LeakdHistoryNotSaved }
      - { eval_time: 12m, alertname: LeakdLosesEvents }
      - eval_time: 28m
        alertname: LeakdDown
        exp_alerts:
          - exp_labels: { severity: warning, job: leakd, instance: a }
            exp_annotations: { summary: leakd on a cannot be scraped }
      - eval_time: 28m
        alertname: LeakdCannotProbe
        exp_alerts:
          - exp_labels: { severity: warning, instance: c }
            exp_annotations: { summary: "leakd on c can name no line; see `leakctl doctor`" }
      - eval_time: 28m
        alertname: LeakdHistoryNotSaved
        exp_alerts:
          - exp_labels: { severity: warning, instance: c }
            exp_annotations: { summary: "leakd on c saves no history; see `leakctl doctor`" }
      - eval_time: 28m
        alertname: LeakdLosesEvents
        exp_alerts:
          - exp_labels: { severity: info, instance: c }
            exp_annotations: { summary: "Captures on c lost events; raise leakd's --ring-size" }
