# The built-in model, from the public files to its place in the package. Run it as `make model SOURCES=FOLDER`.
# Each step leaves a mark in WORK, and training goes on from its checkpoint, so the same call resumes it.

SOURCES ?= sources
WORK ?= scratch/model
WORKERS ?= $(shell nproc)
# Such as --minutes 10, in place of the planned steps.
CHECK_OPTIONS ?=

export amyfp_raw := $(abspath $(WORK))/amyfp_raw
export amyfp_preprocessed := $(abspath $(WORK))/amyfp_preprocessed
export amyfp_results := $(abspath $(WORK))/amyfp_results

MAIN := Dataset901_Builtin
FURTHER := Dataset902_Further
FILES := --anatomy $(SOURCES)/anatomy/brains --heads $(SOURCES)/anatomy/heads --template $(SOURCES)/mni
AMYLOID := pib florbetapir florbetaben flutemetamol nav4694
TRACERS := $(AMYLOID) flortaucipir mk6240 $(AMYLOID) ro948 $(AMYLOID) pi2620 gtp1 $(AMYLOID) pmpbb3
SIMULATE = amyfp_simulate --all_targets --tracer $(TRACERS) $(FILES) -np $(WORKERS)

# install TRAINED_FOLD,FOLDER
install = mkdir -p amyfp/resources/$(2) && cp $(addprefix $(amyfp_results)/$(1)/,*.json weights.safetensors) amyfp/resources/$(2)/

$(WORK)/regressor.done: $(WORK)/reference.done
	amyfp_train $(MAIN) regressor --steps 1800 --patience 99 --c -pretrained_weights $(amyfp_results)/$(MAIN)/amyfpPlans/unet
	$(call install,$(MAIN)/amyfpPlans/regressor/fold_0,model/regressor/fold_0)
	touch $@

$(WORK)/reference.done: $(WORK)/unet.done
	rm -rf $(WORK)/reference
	amyfp_make_reference -o $(WORK)/reference $(FILES)
	cp $(WORK)/reference/* amyfp/resources/reference/
	touch $@

$(WORK)/unet.done: $(WORK)/check.done | $(amyfp_raw)/$(MAIN)
	amyfp_plan_and_preprocess -d $(MAIN) -device cpu -overwrite_target_spacing 2 2 2 --field_mm 160 200 176 -np $(WORKERS)
	amyfp_train $(MAIN) unet --steps 15000 --patience 99 --c
	$(call install,$(MAIN)/amyfpPlans/unet/fold_0,model/unet/fold_0)
	touch $@

$(WORK)/check.done: | $(amyfp_raw)/$(FURTHER)
	amyfp_plan_and_preprocess -d $(FURTHER) -pl check -overwrite_plans_name check -np $(WORKERS)
	amyfp_train $(FURTHER) unet all -p check --c $(CHECK_OPTIONS)
	$(call install,$(FURTHER)/check/unet/fold_all,reference/check)
	touch $@

$(amyfp_raw)/$(MAIN):
	$(SIMULATE) -d $(MAIN) -n 2080 --test 312 --seed 1

# One test scan is enough to set the test people aside.
$(amyfp_raw)/$(FURTHER):
	$(SIMULATE) -d $(FURTHER) -n 1820 --test 1 --seed 2
