# The monok8s boot script. Lines like this one are left out of boot.scr,
# and script.go fills in each name in double braces.
#
# U-Boot's shell has no functions, so each is a variable to "run", and returns
# its result in another. It drops empty arguments, hence the x in comparisons.
# It gets "a && b || c" and "exit" wrong, so neither is used. Numbers are hex.
#
# Nearly every command is an option of a U-Boot build. One that is missing fails,
# and the script goes on. Only setenv, booti and one of the loaders are vital.

echo "monok8s boot script, format {{ScriptFormat}}"

setenv mks_forget 'for mks_name in {{Variables}}; do setenv ${mks_name}; done'

setenv mks_find_other 'if test "x${mks_committed}" = xA; then setenv mks_other B; else setenv mks_other A; fi'

# Imports the copy at block mks_block. mks_found is its sequence number, or 0 if
# it breaks the rule of State.check.
setenv mks_read '
	run mks_forget
	setenv mks_found 0
	if {{Interface}} read {{ReadAt}} ${mks_block} {{CopyBlocks}} && env import -c {{ReadAt}} {{CopySize}} {{Variables}}; then
		run mks_find_other
		setenv mks_n
		setexpr mks_n "${mks_sequence}" + 0
		for mks_digit in 0 1 2 3 4 5 6 7 8 9; do
			if test "x${mks_tries}" = "x${mks_digit}"; then setenv mks_found ${mks_n}; fi
		done
		if test "x${mks_sequence}" = x; then setenv mks_found 0; fi
		if test "x${mks_sequence}" != "x${mks_n}"; then setenv mks_found 0; fi
		if test "x${mks_format}" != x{{Format}}; then setenv mks_found 0; fi
		if test "x${mks_committed}" != xA && test "x${mks_committed}" != xB; then setenv mks_found 0; fi
		if test "x${mks_trial}" != xnone && test "x${mks_trial}" != "x${mks_other}"; then setenv mks_found 0; fi
		if test "x${mks_reason}" = x; then setenv mks_found 0; fi
		if test "x${mks_memo}" = x; then setenv mks_found 0; fi
	fi'

# Imports the newer copy, and sets mks_older to the other's block. "test" reads
# numbers differently from version to version, but a/b is 0 only if a < b.
setenv mks_read_newer '
	setenv mks_block {{SecondBlock}}
	run mks_read
	setenv mks_second ${mks_found}
	setenv mks_block {{FirstBlock}}
	run mks_read
	setenv mks_older {{SecondBlock}}
	if test ${mks_second} != 0; then
		setexpr mks_n ${mks_found} / ${mks_second}
		if test ${mks_n} = 0; then
			setenv mks_older {{FirstBlock}}
			setenv mks_block {{SecondBlock}}
			run mks_read
		fi
	fi'

# Replaces the older copy, and sets mks_saved. It reads the copy back, because
# worn-out flash may accept a write and drop it. The state stays imported.
setenv mks_save '
	setenv mks_saved no
	setexpr mks_sequence ${mks_sequence} + 1
	setenv mks_wanted ${mks_sequence}
	if env export -c -s {{CopySize}} {{WriteAt}} {{Variables}} && {{Interface}} write {{WriteAt}} ${mks_older} {{CopyBlocks}}; then
		setenv mks_block ${mks_older}
		run mks_read
		if test ${mks_found} = ${mks_wanted}; then setenv mks_saved yes; fi
		env import -c {{WriteAt}} {{CopySize}} {{Variables}}
	fi
	if test ${mks_saved} = no; then
		echo "monok8s: could not write the boot state"
		setenv mks_note monok8s.note={{Unwritable}}
	elif test ${mks_older} = {{FirstBlock}}; then
		setenv mks_older {{SecondBlock}}
	else
		setenv mks_older {{FirstBlock}}
	fi'

# Boots mks_slot, and returns only if it can't. A release brings its own kernel
# arguments and load addresses; those here serve a U-Boot that can't import them.
# RAM outlasts a reboot, so the last kernel's header is wiped, or an empty file
# would pass for a kernel.
setenv mks_boot '
	if test ${mks_slot} = A; then setenv mks_part {{Device}}:3; else setenv mks_part {{Device}}:4; fi
	setenv mks_args "{{Args}}"
	setenv mks_kernel_at {{KernelAt}}
	setenv mks_initramfs_at {{InitramfsAt}}
	setenv mks_dtb_at {{DeviceTreeAt}}
	echo "monok8s: loading slot ${mks_slot}"
	setenv mks_load
	for mks_name in {{Loaders}}; do
		if test "x${mks_load}" = x; then
			if ${mks_name} {{Interface}} ${mks_part} {{ReadAt}} {{ArgsPath}} {{CopySize}}; then setenv mks_load ${mks_name}; fi
		fi
	done
	if test "x${mks_load}" != x; then
		env import -t {{ReadAt}} ${filesize} mks_args mks_kernel_at mks_initramfs_at mks_dtb_at
		setenv bootargs "${mks_args} panic=5 monok8s.slot=${mks_slot} ${mks_disk} ${mks_script} ${mks_note}"
		mw.b ${mks_kernel_at} 0 0x40
		if ${mks_load} {{Interface}} ${mks_part} ${mks_kernel_at} {{KernelPath}}{{AndLoadDeviceTree}}{{AndLoadInitramfs}}; then
			{{StartKernel}}
		fi
	fi
	echo "monok8s: slot ${mks_slot} did not start"'

# Records the slot that isn't committed as a guess, and boots it.
setenv mks_guess '
	run mks_find_other
	setenv mks_committed ${mks_other}
	setenv mks_trial none
	setenv mks_tries 0
	setenv mks_reason {{Guessed}}
	echo "monok8s: the boot state was lost, guessing slot ${mks_committed}"
	run mks_save
	setenv mks_slot ${mks_committed}
	run mks_boot'

{{Interface}} dev {{Device}}

setenv mks_disk
setenv mks_n
if part uuid {{Interface}} {{Device}}:2 mks_n; then setenv mks_disk monok8s.disk=${mks_n}; fi

# Without functions or comparisons, all that can be done is to load slot A.
setenv mks_n 'test x = x'
if run mks_n; then
	setenv mks_n
else
	echo "monok8s: this U-Boot lacks run or test, so upgrades are off"
	setenv bootargs "{{Args}} panic=5 monok8s.slot=A ${mks_disk} ${mks_script} monok8s.note={{NoRunOrTest}}"
	for mks_name in {{Loaders}}; do
		if ${mks_name} {{Interface}} {{Device}}:3 {{KernelAt}} {{KernelPath}}{{AndLoadDeviceTreeOfA}} && ${mks_name} {{Interface}} {{Device}}:3 {{InitramfsAt}} {{InitramfsPath}}; then
			booti {{KernelAt}} {{InitramfsAt}}:${filesize} {{DeviceTreeAt}}
		fi
	done
fi

# Try what the boot state needs. The import at byte 4 fails where a redundant
# environment puts a flag byte after the CRC. Block 0 is readable, or this script
# would not have been found. Writing isn't tried: an ordinary boot writes nothing.
setenv mks_note monok8s.note={{NoSetexpr}}
setenv mks_n
setexpr mks_n f + 1
if test "x${mks_n}" = x10; then
	setenv mks_note monok8s.note={{NoEnvImport}}
	if env export -c -s {{CopySize}} {{WriteAt}} mks_n && env import -c {{WriteAt}} {{CopySize}} mks_n; then
		setenv mks_n
		env import -b {{WrittenDataAt}} 0x10 mks_n
		if test "x${mks_n}" = x10; then
			setenv mks_note monok8s.note={{NoBlockRead}}
			if {{Interface}} read {{ReadAt}} 0 1; then setenv mks_note; fi
		fi
	fi
fi

if test "x${mks_note}" = x; then
	run mks_read_newer
	if test ${mks_found} = 0; then
		# As if B had been the last guess, so that the first is A.
		setenv mks_format {{Format}}
		setenv mks_sequence 0
		setenv mks_memo none
		setenv mks_committed B
		setenv mks_reason {{Guessed}}
	fi
else
	echo "monok8s: this U-Boot cannot keep the boot state, so upgrades are off"
	setenv mks_committed A
	setenv mks_trial none
	setenv mks_reason none
fi

if test "x${mks_reason}" = x{{Guessed}}; then
	run mks_guess
	run mks_guess
else
	if test ${mks_trial} != none && test ${mks_tries} != 0; then
		setexpr mks_tries ${mks_tries} - 1
		run mks_save
		if test ${mks_saved} = yes; then
			echo "monok8s: trying slot ${mks_trial}, tries left after this one: ${mks_tries}"
			setenv mks_slot ${mks_trial}
			run mks_boot
			setenv mks_tries 0
			setenv mks_reason {{KernelLoad}}
			run mks_save
		fi
	fi
	setenv mks_slot ${mks_committed}
	run mks_boot

	run mks_find_other
	setenv mks_slot ${mks_other}
	setenv mks_note "${mks_note} monok8s.note={{LastResort}}"
	run mks_boot
fi
