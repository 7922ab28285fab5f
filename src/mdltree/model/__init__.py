"""The immutable fitted tree, and the meaning of its conditions and outcomes.

Types:          domains -> conditions, outcomes, terms -> nodes -> base_tree -> tree (the public class)
                event_outcomes (rates and survival curves), outputs (what all outcomes produce)
Prediction:     prediction (one row, output columns), routing (the kernel for tables), costs, binary
                scores and score_kernel (the same for model trees)
Analysis:       paths (edges, rules, the rows of each node), diagnostics, intervals, thresholds
Drift:          baseline (what a model tree records of its training rows), histograms, histogram_kernel
Given trees:    specification (the nested-dict notation), structure (what a fit must keep)
Text:           formatting (values, conditions, tables), term_text, node_text, tree_text
Serialization:  model_file (envelope and limits), encoding, decoding, json_values, validation
"""
