# Completion for fish. berth itself knows its verbs and flags.

function __berth_offers
    set --local words (commandline --current-process --tokenize --cut-at-cursor)
    set --local begun (commandline --current-token --cut-at-cursor)
    set --local offers (berth --complete $words[2..] "$begun" 2>/dev/null)
    if set --query offers[1]
        printf '%s\n' $offers
    else
        __fish_complete_path "$begun"
    end
end

complete --command berth --no-files --arguments '(__berth_offers)'
