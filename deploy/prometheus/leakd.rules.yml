# Alert rules for leakd. They expect its scrape job to be named "leakd". See docs/metrics.md.
groups:
  - name: leakd-jobs
    rules:
      # leakd has watched the growth for a while before it gives a time, so this does not wait again.
      - alert: LeakdJobNearLimit
        expr: >
          (leakd_job_time_left_seconds < 1800)
          * on (instance, job_id) group_left (name, user) leakd_job_info
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.name }} runs out of {{ $labels.memory }} memory in {{ $value | humanizeDuration }}"
          description: &look "On {{ $labels.instance }}, see `leakctl report` for job {{ $labels.job_id }}."

      - alert: LeakdJobLeaks
        expr: >
          leakd_job_verdict{verdict="leak"}
          * on (instance, job_id) group_left (name, user) leakd_job_info
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} leaks {{ $labels.memory }} memory, and leakd has the line"
          description: *look

      - alert: LeakdJobGrows
        expr: >
          leakd_job_verdict{verdict=~"growing|fragmentation|copy_on_write"}
          * on (instance, job_id) group_left (name, user) leakd_job_info
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "The {{ $labels.memory }} memory of {{ $labels.name }} has grown for an hour, and leakd has no line"
          description: *look

      - alert: LeakdOomKill
        expr: increase(leakd_oom_kills_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A process was killed for lack of memory (cause: {{ $labels.cause }})"
          description: "On {{ $labels.instance }}, see `leakctl history`."

  - name: leakd-daemon
    rules:
      - alert: LeakdDown
        expr: up{job="leakd"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "leakd on {{ $labels.instance }} cannot be scraped"

      - alert: LeakdCannotProbe
        expr: leakd_can_probe == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "leakd on {{ $labels.instance }} can name no line; see `leakctl doctor`"

      - alert: LeakdHistoryNotSaved
        expr: leakd_history_saving == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "leakd on {{ $labels.instance }} saves no history; see `leakctl doctor`"

      - alert: LeakdLosesEvents
        expr: increase(leakd_lost_events_total[1h]) > 0
        labels:
          severity: info
        annotations:
          summary: "Captures on {{ $labels.instance }} lost events; raise leakd's --ring-size"
