set -e
mkdir -p out
echo "built by uid $(id -u), with capabilities $(awk '/CapEff/ {print $2 + 0}' /proc/self/status)" | tee out/result.txt
