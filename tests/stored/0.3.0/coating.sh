t=$(tr -dc 0-9)
echo "{\"wear\": $((1000 - t)), \"cost\": $t, \"steps\": 7}"
