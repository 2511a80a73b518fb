# A pool that grows for a job and then shrinks, whose machines are agents on this one. In this
# folder, with berth on PATH:
#
#   export BERTH_HOME=$(mktemp -d)
#   berth server --config config.yaml --grpc-listen 127.0.0.1:8421 &
#   berth run --pool cloud -r 3 --gpus 2 -- sh -c 'echo rank $BERTH_REPLICA of $BERTH_HOSTS'
#   berth pools
#   berth server stop        # once the pool is empty again, after 30 s
pools:
  - name: cloud
    gpuType: h100
    sizing:
      machine: {cpu: 4, memory: 8Gi, gpus: 2}
      maxMachines: 4
      idleTimeout: 30s
    commands:
      create: [./provider.sh, machines, create]
      list: [./provider.sh, machines, list]
      delete: [./provider.sh, machines, delete]
