# Runs as the leader of a command's process group. When a line or the end of input arrives, it kills
# the group and every descendant, because `timeout` and `setsid` move children to other groups.
trap '' HUP INT QUIT TERM TSTP TTIN TTOU
read -r _
escaped=$(ps -A -o pid= -o ppid= -o pgid= | awk -v leader=$$ '
    { parent[$1] = $2; group[$1] = $3 }
    END {
        tree[leader] = 1
        do {
            grew = 0
            for (pid in parent)
                if (!(pid in tree) && ((parent[pid] in tree) || (group[pid] in tree)))
                    tree[pid] = grew = 1
        } while (grew)
        # A whole group is killed where possible, to include processes newer than the listing.
        for (pid in parent)
            if ((pid in tree) && group[pid] != leader)
                print (group[pid] == pid ? "-" pid : pid)
    }')
kill -s KILL -- $escaped
kill -s KILL 0
