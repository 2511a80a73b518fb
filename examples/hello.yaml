# A gang of four that fits any machine:
#
#   berth run -f examples/hello.yaml
name: hello
replicas: 4
cpu: 0.25
time: 1m
command: echo "hello from rank $RANK of $WORLD_SIZE"
