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

func (b builder) checkInputs() error {
	if b.Runtime != "" && b.Runtime != crio && b.Runtime != containerd {
		return fmt.Errorf("unknown runtime %q; --runtime takes %s or %s", b.Runtime, crio, containerd)
	}
	if b.board.HostKernel && b.Kernel+b.KernelConfig+b.Modules+b.DTB != "" {
		return fmt.Errorf("%s runs on its host's kernel, so --kernel, --kernel-config, --modules and --dtb would do nothing", b.board.Name)
	}
	if b.DTB != "" && b.board.DeviceTree == "" {
		return fmt.Errorf("%s boots with U-Boot's own device tree, so --dtb would do nothing; --board names another board", b.board.Name)
	}
	return b.inputs().Check()
}

// cutBase makes every check that needs nothing compiled.
func (b builder) cutBase(ctx context.Context) (base.Cut, error) {
	cut, err := base.Get(ctx, b.inputs(), needs(b.board, b.Kube != "", b.Runtime), b.Log)
	if err != nil {
		return cut, err
	}
	for _, warning := range cut.Warnings {
		fmt.Fprintf(b.Log, "Warning: %s\n", warning)
	}
	for _, name := range cut.Files.Names() {
		if mount := hiddenBy(name, cut.Files[name]); mount != "" {
			return cut, fmt.Errorf("a tool needs %s, which would be hidden, because a node mounts %s over the slot's", name, mount)
		}
	}
	return cut, checkLoadable(cut.Files, b.board)
}

// runtimeOf can go by the slot, because the cut keeps CRI-O only if it is to be used.
func runtimeOf(slot tree.Tree) string {
	if base.HasTool(slot, crio) {
		return crio
	}
	return containerd
}
