# An install puts this in front of boot.cmd. It runs the updated script, if the bootstate partition has one. If that
# returns, or if U-Boot lacks a command that is used here, the installed script goes on. update.go describes the
# statuses. "source" checks the script's CRC.

{{Interface}} dev {{Device}}
setenv mks_read_status '
	setenv mks_status none
	if {{Interface}} read {{ReadAt}} {{StatusBlock}} {{CopyBlocks}}; then env import -c {{ReadAt}} {{CopySize}} mks_status; fi'
setenv mks_status none
run mks_read_status
setenv mks_wanted {{Good}}
if test "x${mks_status}" = x{{FirstTry}} || test "x${mks_status}" = x{{SecondTry}}; then
	setenv mks_wanted ${mks_status}{{Spent}}
	setenv mks_status ${mks_wanted}
	if env export -c -s {{CopySize}} {{WriteAt}} mks_status; then {{Interface}} write {{WriteAt}} {{StatusBlock}} {{CopyBlocks}}; fi
	run mks_read_status
fi
if test "x${mks_status}" = "x${mks_wanted}" && {{Interface}} read {{UpdateAt}} {{UpdateBlock}} {{UpdateBlocks}}; then
	setenv mks_script monok8s.script={{Updated}}
	source {{UpdateAt}}
	echo "monok8s: the updated boot script did not start a slot"
fi
setenv mks_script monok8s.script={{ID}}
