nodes: [{name: a, count: 2, cpu: 64, memory: 256Gi, gpus: 8, gpuType: h100, labels: {rack: a}}]
