.PHONY: rig
rig:
	@bin/rig --prepare
