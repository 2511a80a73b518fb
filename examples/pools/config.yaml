# Work goes to spot if it is preemptible, and else to lab. try.sh runs a job in each.
pools:
  - name: lab
    gpuType: a100
  - name: spot
    gpuType: h100
    priority: 10
    preemptible: true
