# A server on Kubernetes as a ClearML worker. Start it with CLEARML_API_HOST,
# CLEARML_API_ACCESS_KEY and CLEARML_API_SECRET_KEY in its environment.
templates:
  - name: datasets
    spec:
      volumes: [{name: data, persistentVolumeClaim: {claimName: datasets}}]
      containers: [{name: main, volumeMounts: [{name: data, mountPath: /data}]}]
queues:
  - name: research
    guarantee: {gpus: 16}
    templates: [datasets]
    defaults: {image: "python:3.12"}
  - name: spare
    defaults: {image: "python:3.12"}
bridges:
  clearml:
    maxPods: 40
    queues:
      - {name: urgent, queue: research, gpus: 8, time: 1d, template: datasets}
      - {name: default, queue: research, gpus: 1-4, time: 8h, template: datasets}
      - {name: sweeps, queue: spare, gpus: 1, preemptible: true}
