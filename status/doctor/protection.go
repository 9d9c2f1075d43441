package doctor

func backup(f Facts) Finding {
	switch b := f.Report.Backup; {
	case b == nil && f.API == nil:
		return Finding{}
	case b == nil:
		return ok("none leaves this node; spec.backup sends them elsewhere")
	case b.LastGood.IsZero():
		return warn("the first one may still be under way", "%s", b.Describe(f.Now))
	case b.IsOverdue(f.Now):
		return fail("`ctl backup create` tries now, and says what fails", "%s", b.Describe(f.Now))
	}
	return ok("%s", f.Report.Backup.Describe(f.Now))
}

func keys(f Facts) Finding {
	if !f.KeysOnBootPartition {
		return Finding{}
	}
	return warn("the node no longer needs them there; run `ctl config remove-keys`",
		"the boot partition has the keys of the cluster's CAs, which any computer can read")
}

func secrets(f Facts) Finding {
	switch {
	case f.Etcd == nil:
		return Finding{}
	case !f.SecretsEncrypted:
		return ok("Secrets lie in etcd as plain text; `ctl secrets encrypt` changes that")
	}
	return ok("Secrets are encrypted in etcd")
}
