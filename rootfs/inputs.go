package rootfs

import (
	"context"
	"fmt"

	"monok8s.io/monok8s/rootfs/internal/base"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

func (o Options) inputs() base.Inputs {
	return base.Inputs{
		Base: o.Base, Mirror: o.Mirror, RepoKeys: o.RepoKeys, Rootfs: o.Rootfs, Tools: o.Tools,
		Kernel: o.Kernel, KernelConfig: o.KernelConfig, Modules: o.Modules, DTB: o.DTB, Kube: o.Kube,
	}
}

func checkRuntime(runtime string) error {
	if runtime != "" && runtime != crio && runtime != containerd {
		return fmt.Errorf("unknown runtime %q; --runtime takes %s or %s", runtime, crio, containerd)
	}
	return nil
}

func (b builder) checkInputs() error {
	if err := checkRuntime(b.Runtime); err != nil {
		return err
	}
	if b.board.HostKernel && b.Kernel+b.KernelConfig+b.Modules+b.DTB != "" {
		return fmt.Errorf("%s runs on its host's kernel, "+
			"so --kernel, --kernel-config, --modules and --dtb would do nothing", b.board.Name)
	}
	if b.DTB != "" && b.board.DeviceTree == "" {
		return fmt.Errorf("%s boots with U-Boot's own device tree, so --dtb would do nothing; "+
			"--board names another board", b.board.Name)
	}
	return b.inputs().Check()
}

// pruneBase fetches and prunes the base. It also makes every check that is possible before anything is compiled.
func (b builder) pruneBase(ctx context.Context) (base.Pruned, error) {
	pruned, err := base.Get(ctx, b.inputs(), needs(b.board, b.Kube != "", b.Runtime), b.Log)
	if err != nil {
		return pruned, err
	}
	for _, warning := range pruned.Warnings {
		fmt.Fprintf(b.Log, "Warning: %s\n", warning)
	}
	for _, name := range pruned.Files.Names() {
		if mount := hiddenBy(name, pruned.Files[name]); mount != "" {
			return pruned, fmt.Errorf("a tool needs %s, which would be hidden, because a node mounts %s over the slot's",
				name, mount)
		}
	}
	return pruned, checkLoadable(pruned.Files, b.board)
}

// runtimeOf returns the slot's container runtime. Pruning keeps CRI-O only if it is to be used.
func runtimeOf(slot tree.Tree) string {
	if base.HasTool(slot, crio) {
		return crio
	}
	return containerd
}
