"""ID3 and Quinlan-Rivest: the published methods, whose splits have one branch for each category.

fitting             fit_id3 and fit_quinlan_rivest: grow, prune, and convert the node array to a Tree
parameters          Parameter validation, and the options of Quinlan and Rivest's tree code
splitter            Presorted features, and the best split of each feature at a node
grower              Grows the full tree into a node array
pruning             Prunes the node array to the minimum description length
leaf_code           Code length of the class labels in a leaf
description_length  Description length of a whole tree, fitted or specified by a user
"""
