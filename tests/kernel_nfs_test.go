package tests

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

// nfsServer is the kernel's own. It squashes root, and keeps its files in /run/export.
const nfsServer = `set -e
	mkdir -p /run/export /var/lib/nfs/v4recovery /run/rpcbind; touch /var/lib/nfs/etab /etc/exports
	id _rpc || useradd --system _rpc
	printf 'sunrpc 111/tcp portmapper\nsunrpc 111/udp portmapper\n' >>/etc/services
	mount -t tmpfs -o mode=755 none /run/export
	mount -t nfsd none /proc/fs/nfsd
	rpcbind
	exportfs -o rw,root_squash,fsid=0,no_subtree_check,insecure 127.0.0.1:/run/export
	rpc.mountd
	rpc.nfsd --grace-time 10 --lease-time 10 2`

// Two nodes store the jobs of two users, one over NFSv3 without locks and one over NFSv4.2, which has no POSIX ACLs.
func recordsOnNFS(t *testing.T) {
	h, kit := boot(t, "mi210"), tool(t, "nfs")
	h.Env = append(h.Env, "PATH="+os.Getenv("PATH")+":"+kit+"/sbin:"+kit+"/usr/sbin",
		"LD_LIBRARY_PATH="+kit+"/lib/x86_64-linux-gnu:"+kit+"/usr/lib/x86_64-linux-gnu")
	h.Must("sh", "-c", nfsServer)
	h.Must(words("install -d -o 990 /run/export/usage")...)
	mounts := map[string]string{
		"c1": "127.0.0.1:/run/export -o vers=3,nolock,proto=tcp",
		"c2": "127.0.0.1:/ -o vers=4.2,clientaddr=127.0.0.1",
	}
	mount := func(node string) {
		h.Must(words("mount -i -t nfs " + mounts[node] + ",addr=127.0.0.1 /run/" + node + "/share")...)
	}
	for node := range mounts {
		h.Mkdir("/run/" + node + "/share")
		mount(node)
		h.Put("/run/"+node+"/conf", strings.ReplaceAll(emulated+noController+
			"usage_group = 991\ndir = NODE/run\nstate_dir = NODE/state\nusage_dir = NODE/share/usage", "NODE", "/run/"+node))
	}
	lastID := 0
	jobOnEachNode := func() {
		var running sync.WaitGroup
		for i, node := range []string{"c1", "c2"} {
			lastID++
			command := fmt.Sprintf("SLURM_CLUSTER_NAME=sim SLURMD_NODENAME=%s SLURM_JOB_ID=%d SLURM_JOB_UID=%[3]d SLURM_JOB_USER=u%[3]d "+
				"SLURM_JOB_GPUS=0 gresgen --config /run/%[1]s/conf", node, lastID, 2001+((lastID-1)/2+i)%2)
			running.Go(func() {
				h.Run(words(command, "prolog")...)
				h.Run(words(command, "epilog")...)
			})
		}
		running.Wait()
	}
	settle := func() { h.AwaitOutput("exit 1", "pgrep", "-f", "gresgen __") }
	as := func(uid, gid int, command string) sim.Result {
		return h.Run(words(fmt.Sprintf("setpriv --reuid=%d --regid=%d --clear-groups %s", uid, gid, command))...)
	}
	jobOnEachNode()
	settle()

	h.Must(words("rpc.nfsd 0")...) // The clients hang.
	jobOnEachNode()
	h.Must(words("rpc.nfsd --grace-time 10 --lease-time 10 2")...)
	settle()

	h.Must(words("umount /run/c1/share /run/c2/share")...)
	jobOnEachNode()
	settle()
	equal(t, "what went into the mount points", h.Must(words("find /run/c1/share /run/c2/share -mindepth 1")...), "")
	contains(t, h.Run(words("gresgen --config /run/c1/conf health")...).String(), "[records-waiting]")

	mount("c1")
	mount("c2")
	jobOnEachNode()
	settle()
	for node := range mounts {
		sum := "gresgen --config /run/" + node + "/conf usage --by user"
		h.Await("8 GPU jobs", func() string { return as(0, 0, sum).String() })
		sim.Match(t, as(2003, 991, sum).String(), "8 GPU jobs", "u2001", "u2002", "!only your own")
		h.Await("4 GPU jobs", func() string { return as(2001, 2001, sum).String() })
		sim.Match(t, as(2001, 2001, sum).String(), "u2001", "!u2002", "only your own")
		equal(t, "what a user can read of another's", as(2001, 2001, "grep -rs u2002 /run/"+node+"/share").Out, "")
	}
	as(2001, 2001, "find /run/c2/share/usage /run/c2/share/usage/users/2001/own -type f -delete")
	contains(t, as(0, 0, "gresgen --config /run/c2/conf usage --by user").String(), "8 GPU jobs")
}
