# A server in the place of beta9's scheduler:
#
#   berth server --state ~/beta9 --grpc-listen 127.0.0.1:1993 --config examples/beta9/config.yaml &
#   berth token create --state ~/beta9 --user beta9
queues:
  - name: serverless
    limit: {gpus: 16}
bridges:
  beta9:
    queue: serverless
    time: 1h
    images: {python: "python:3.12"}
    otherImages: "registry.example.com/beta9/runners:{id}"
